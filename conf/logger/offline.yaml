mode: offline
project: fairexp
entity: null
