schema_version: 1
primary_metric: task_success_rate
direction: maximize
min_delta: 0.03
minimum_valid_pairs: 10
plateau_limit: 20
edit_budget: {max_changed_files: 2, max_added_lines: 30, max_deleted_lines: 30, max_total_line_changes: 40}
allowed_paths: [SKILL.md, scripts/*.py]
requires: [field, verify, review]
