schema_version: 1
primary_metric: task_success_rate
direction: maximize
min_delta: 0.03
minimum_valid_pairs: 48
plateau_limit: 20
search: {strategy: pool}

edit_budget:
  max_changed_files: 1
  max_added_lines: 20
  max_deleted_lines: 10
  max_total_line_changes: 25
allowed_paths: [SKILL.md]

hard_constraints:
  - {metric: regression_rate, op: "<=", value: 0.15}

evaluation:
  cases: cases.jsonl
  agent: {kind: python, callable: "agent.py:answer"}
  grader: {kind: numeric}
