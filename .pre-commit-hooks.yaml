- id: queen-lock
  name: the Queen lock and bin/queen are genuine and current
  description: Runs `queen lock --check`, which makes no request.
  entry: queen lock --check
  language: python
  files: (^|/)(composer\.(json|lock)|queen-supervisor\.lock|config/queen\.php|bin|bin/queen|\.gitattributes|\.gitmodules)$
  types: [] # The default leaves out symlinks, which the check must see.
  pass_filenames: false
