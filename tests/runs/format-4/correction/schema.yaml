# A fairexp schema. Edit a line to overrule it. Delete a line to have it inferred again.
separator: ','
decimal: .
copies_are_one_person: false
missing: ['?', '-', NA, N/A, '#N/A', NaN, 'null', <NA>]
no_answer: [declined, declined to answer, declined to state, decline to state, refused, missing, no answer, not applicable, not available, not disclosed, not known, not provided, not recorded, not reported, not specified, not stated, undisclosed, unspecified, prefer not to answer, prefer not to say, unknown/invalid, sex not available, race not available, ethnicity not available, 'information not provided by applicant in mail, internet, or telephone application', '-9', '-99', '-999', '999', '9999']
reasons:
  copies_are_one_person: no id repeats, and chance explains the equal rows
  decimal: some numbers can be read only with this mark
columns:
  age:
    type: number
    role: feature
    missing: ['?', '-', NA, N/A, '#N/A', NaN, 'null', <NA>, '7']
    codes: [-9999999, -999999, -99999, -9999, -999, -998, -99, -98, -9, -8, -7, -1, 997, 998, 999, 7777, 8888, 9997, 9998, 9999, 99999, 999999, 9999999, 99999999, 999999999]
    reasons:
      codes: the usual codes for no value that lie far outside its range; it holds -999
      role: nothing in its values speaks against using it
      type: every cell is a number or empty
  born:
    type: date
    role: feature
    format: '%m/%d/%y'
    first_year: 1922
    reasons:
      first_year: the hundred years that are centred on its dates
      format: the only format that reads every cell
      role: nothing in its values speaks against using it
  debt:
    type: number
    role: feature
    codes: [-9999999, -999999, -99999, -9999, -999, -998, -99, -98, -9, -8, -7, -1, 99, 997, 998, 999, 7777, 8888, 9997, 9998, 9999, 99999, 999999, 9999999, 99999999, 999999999]
    unit: '%'
    reasons:
      codes: the usual codes for no value that lie far outside its range
      role: nothing in its values speaks against using it
      type: every cell is a number or empty
      unit: its cells are written with this unit
  income:
    type: number
    role: offset
    codes: [-9999999, -999999, -99999, -9999, -999, -998, -99, -98, -9, -8, -7, -1, 999999, 9999999, 99999999, 999999999]
    reasons:
      codes: the usual codes for no value that lie far outside its range
      type: every cell is a number or empty
  region:
    type: category
    role: feature
    reasons:
      role: nothing in its values speaks against using it
      type: it holds words or lettered codes
  sex:
    type: category
    role: group
    missing: ['?', '-', NA, N/A, '#N/A', NaN, 'null', <NA>, unknown]
    reasons:
      missing: the usual words for a blank, and 'unknown'
      type: it holds words or lettered codes
  status:
    type: category
    role: feature
    reasons:
      role: nothing in its values speaks against using it
      type: it holds words or lettered codes
  y:
    type: number
    role: label
    reasons:
      type: every cell is a number or empty
