- id: queen-lock
  name: queen-supervisor.lock is signed and current
  description: Runs `queen lock --check`, which makes no request.
  entry: queen lock --check
  language: python
  files: (^|/)(composer\.(json|lock)|queen-supervisor\.lock|config/queen\.php)$
  pass_filenames: false
