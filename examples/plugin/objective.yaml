schema_version: 1
primary_metric: task_success_rate
direction: maximize
min_delta: 0.03
minimum_valid_pairs: 4
plateau_limit: 10
edit_budget:
  {max_changed_files: 1, max_added_lines: 5, max_deleted_lines: 5, max_total_line_changes: 10}
allowed_paths: [scripts/slug.sh]
evaluation:
  cases: cases.csv
  agent: {kind: shell, script: 'sh "$SKILL_DIR/scripts/slug.sh" >slug.txt'}
  grader: {kind: file_equals, path: slug.txt}
