mode: disabled
project: fairexp
entity: null
