name: predictions  # another program's predictions on the rows that `fairexp splits` wrote
path: null
method: predictions  # what `fairexp compare` calls it
needs_group: false  # true if it looks at a person's group to decide
