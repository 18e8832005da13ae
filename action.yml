name: Check Agent Skills
description: >-
  Runs the skills that a change touches on their own cases, before and after, and keeps one pull
  request comment that says whether they got better or worse.
branding: {icon: check-circle, color: green}

inputs:
  agent:
    description: claude, codex, gemini, opencode, copilot, claude:MODEL and the like, openai:MODEL, or a JSON or YAML file.
    required: true
  paths:
    description: Skills, or folders that hold them, one on each line.
    default: .
  base:
    description: A git ref to compare with. By default it is found from the event.
  against:
    description: A folder to compare with in place of a git ref, or none for no skill at all.
  against-agent:
    description: Another agent to compare with, on the same skill.
  fail-on:
    description: What fails the job. One of harm, case-harm and unproven.
    default: case-harm
  margin:
    description: The loss, such as 0.1 for 10 points, that must be ruled out for no_worse.
  fail-unchecked:
    description: Whether the job fails if a changed skill could not be checked, as on a fork.
    default: "false"
  judge:
    description: The agent that grades by a rubric.
  user:
    description: The agent that plays the user in cases that have one.
  cases:
    description: A case file to use in place of each skill's own.
  grader:
    description: The grader for cases that have no checks of their own.
  siblings:
    description: A folder of other skills, to install beside each one.
  sandbox:
    description: Whether to confine each trial with bubblewrap.
    default: "false"
  no-sandbox:
    description: Whether to run with the answers in the agent's sight, where nothing can hide them.
    default: "false"
  timeout:
    description: Seconds for one call.
  trials:
    description: Runs of each case on each side.
  jobs:
    description: Calls at a time.
  max-calls:
    description: A cap on calls.
  max-cost:
    description: A cap on the reported cost.
  max-minutes:
    description: A cap on time.
  workspace:
    description: The folder in which an unfinished check is kept.
  fresh:
    description: Whether to start an unfinished check again.
    default: "false"
  comment:
    description: Whether to keep a comment on the pull request.
    default: "true"
  comment-key:
    description: A name that gives this use of the action a comment of its own.
  token:
    description: The token that writes the comment.
    default: ${{ github.token }}
  working-directory:
    description: The checkout. Other paths resolve from here.
    default: .
  python:
    description: The Python, 3.11 or newer, from which the private environment is made.
    default: python3
  packages:
    description: What else pip installs there, such as a plug-in, one on each line.

outputs:
  verdict:
    description: better, no_worse, worse, inconclusive, nothing_to_run or not_checked.
    value: ${{ steps.report.outputs.verdict }}
  json:
    description: The path of the result as JSON.
    value: ${{ steps.report.outputs.json }}
  markdown:
    description: The path of the result as Markdown.
    value: ${{ steps.report.outputs.markdown }}

# Inputs reach the scripts as variables only. With -I, Python imports nothing from the checkout.
runs:
  using: composite
  steps:
    - name: Find the base
      id: prepare
      shell: bash
      env:
        JOB_TOKEN: ${{ github.token }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_AGAINST: ${{ inputs.against }}
        INPUT_AGAINST_AGENT: ${{ inputs.against-agent }}
        INPUT_COMMENT: ${{ inputs.comment }}
        INPUT_FAIL_UNCHECKED: ${{ inputs.fail-unchecked }}
        INPUT_SANDBOX: ${{ inputs.sandbox }}
        INPUT_NO_SANDBOX: ${{ inputs.no-sandbox }}
        INPUT_FRESH: ${{ inputs.fresh }}
        INPUT_WORKING_DIRECTORY: ${{ inputs.working-directory }}
      run: exec python3 -IB "$GITHUB_ACTION_PATH/action" prepare

    - name: Install
      id: install
      shell: bash
      env:
        GITHUB_TOKEN: ""
        GH_TOKEN: ""
        ACTION_FOLDER: ${{ steps.prepare.outputs.folder }}
        INPUT_PYTHON: ${{ inputs.python }}
        INPUT_PACKAGES: ${{ inputs.packages }}
        INPUT_WORKING_DIRECTORY: ${{ inputs.working-directory }}
      run: exec python3 -IB "$GITHUB_ACTION_PATH/action" install

    # This step runs the pull request's code, so it blanks any token that the job has set.
    - name: Check
      id: check
      shell: bash
      env:
        GITHUB_TOKEN: ""
        GH_TOKEN: ""
        ACTION_FOLDER: ${{ steps.prepare.outputs.folder }}
        INPUT_BASE: ${{ steps.prepare.outputs.base }}
        INPUT_AGENT: ${{ inputs.agent }}
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_AGAINST: ${{ inputs.against }}
        INPUT_AGAINST_AGENT: ${{ inputs.against-agent }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_MARGIN: ${{ inputs.margin }}
        INPUT_JUDGE: ${{ inputs.judge }}
        INPUT_USER: ${{ inputs.user }}
        INPUT_CASES: ${{ inputs.cases }}
        INPUT_GRADER: ${{ inputs.grader }}
        INPUT_SIBLINGS: ${{ inputs.siblings }}
        INPUT_SANDBOX: ${{ inputs.sandbox }}
        INPUT_NO_SANDBOX: ${{ inputs.no-sandbox }}
        INPUT_TIMEOUT: ${{ inputs.timeout }}
        INPUT_TRIALS: ${{ inputs.trials }}
        INPUT_JOBS: ${{ inputs.jobs }}
        INPUT_MAX_CALLS: ${{ inputs.max-calls }}
        INPUT_MAX_COST: ${{ inputs.max-cost }}
        INPUT_MAX_MINUTES: ${{ inputs.max-minutes }}
        INPUT_WORKSPACE: ${{ inputs.workspace }}
        INPUT_FRESH: ${{ inputs.fresh }}
        INPUT_WORKING_DIRECTORY: ${{ inputs.working-directory }}
      run: exec python3 -IB "$GITHUB_ACTION_PATH/action" check

    # It runs after a failure or a cancellation too, so that no earlier verdict stays standing.
    - name: Report
      id: report
      if: always()
      shell: bash
      env:
        JOB_TOKEN: ${{ github.token }}
        ACTION_FOLDER: ${{ steps.prepare.outputs.folder }}
        CHECK_STATUS: ${{ steps.check.outputs.status }}
        INPUT_TOKEN: ${{ inputs.token }}
        INPUT_COMMENT: ${{ inputs.comment }}
        INPUT_COMMENT_KEY: ${{ inputs.comment-key }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_FAIL_UNCHECKED: ${{ inputs.fail-unchecked }}
      run: exec python3 -IB "$GITHUB_ACTION_PATH/action" report
