schema_version: 1
primary_metric: task_success_rate
direction: maximize
min_delta: 0.02
minimum_valid_pairs: 150
plateau_limit: 20
search: {strategy: pool}

edit_budget:
  max_changed_files: 2
  max_added_lines: 10
  max_deleted_lines: 10
  max_total_line_changes: 15
allowed_paths: [SKILL.md, references/*.md]
frozen_sections: [Safety]

hard_constraints:
  - {metric: regression_rate, op: "<=", value: 0.1}
protected:
  groups:
    - {tag: iso, max_regressions: 0}

evaluation:
  cases: cases.jsonl
  agent: {kind: python, callable: "agent.py:answer"}
  grader: {kind: exact}
