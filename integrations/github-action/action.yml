name: freshcheck
description: Run the project's saved checks on a fresh server, and put the receipt and the diff in the job summary.

inputs:
  checks:
    description: The checks to run, one name to a line. By default, all of them.
    default: ""
  args:
    description: More flags for `freshcheck check`, separated by spaces, such as `--full`.
    default: ""
  diff:
    description: >-
      The flags for `freshcheck diff`, separated by spaces, such as `--base origin/main --as ada`.
      By default it runs only if `args` has a `--base`, and takes that.
    default: ""
  working-directory:
    description: A folder of the project.
    default: .

outputs:
  exit-code:
    description: 0 verified, 1 failed, 2 bad usage, 3 stale, 4 unproven, 5 unreachable.
    value: ${{ steps.check.outputs.exit-code }}

runs:
  using: composite
  steps:
    - id: check
      name: freshcheck check
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      # Through the environment, so that no input is read as shell code.
      env:
        INPUT_CHECKS: ${{ inputs.checks }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_DIFF: ${{ inputs.diff }}
      run: bash "$GITHUB_ACTION_PATH/check.sh"
