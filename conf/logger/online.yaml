mode: online
project: fairexp
entity: null
