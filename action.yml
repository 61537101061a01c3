name: Check queen-supervisor.lock and bin/queen
description: >-
  Fails unless queen-supervisor.lock is signed by Queen and names the engine that the app's PHP
  client needs, and bin/queen, if the app has one, is what this version of the tool writes.
  Needs git, and python3, version 3.10 or newer, on a Linux or macOS runner.
inputs:
  app-dir:
    description: The Laravel app's folder.
    default: .
  update:
    description: With "true", first write the lock again, and bin/queen if the app has one. The lock keeps its targets.
    default: "false"
runs:
  using: composite
  steps:
    # Every package is held to its hash. -I keeps the app's own files out of Python's imports.
    - name: Install queen
      shell: bash
      run: |
        python3 -I -m venv --clear "$RUNNER_TEMP/queen"
        pip=("$RUNNER_TEMP/queen/bin/python" -I -m pip install --quiet)
        "${pip[@]}" --require-hashes -r "$GITHUB_ACTION_PATH/pins/build.txt" -r "$GITHUB_ACTION_PATH/pins/run.txt"
        "${pip[@]}" --no-index --no-deps --no-build-isolation "$GITHUB_ACTION_PATH"
    # Inputs arrive as variables, so that the shell never reads them as code.
    - name: Check the lock and bin/queen
      shell: bash
      env:
        APP_DIR: ${{ inputs.app-dir }}
        UPDATE: ${{ inputs.update }}
      run: |
        if [ -e "$APP_DIR/bin/queen" ]; then write=init; else write=lock; fi
        case $UPDATE in
          true) "$RUNNER_TEMP/queen/bin/queen" "$write" --app-dir="$APP_DIR" ;;
          false) ;;
          *) echo 'The input "update" must be true or false.' >&2; exit 2 ;;
        esac
        check() { "$RUNNER_TEMP/queen/bin/queen" lock --check --app-dir="$APP_DIR" "$@"; }
        # A client that is newer than this tool names its engine only in its own source. But
        # composer.json says where Composer writes, so both files are verified before it runs.
        if [[ $(check --json 2>/dev/null) == *'"settings.unknown_client"'* ]]; then
          version=$("$RUNNER_TEMP/queen/bin/python" -I -c \
            'import json, sys; print(json.load(sys.stdin.buffer)["version"])' <"$APP_DIR/queen-supervisor.lock")
          check --supervisor-version="$version"
          composer install --working-dir="$APP_DIR" --no-dev --no-scripts --no-plugins --ignore-platform-reqs
        fi
        check
