{#- Installs the nodetrust program from the file server, if its SHA-256 is the expected one.

    file.managed ignores source_hash for a salt:// source, so the copy in the minion's cache is checked here,
    and that copy is what gets installed. Only Salt's own states are used, so nothing has to be synced first. #}
{%- from "nodetrust/map.jinja" import binary, source, checksum, checksum_origin, windows with context %}

{%- set current = checksum and salt["file.file_exists"](binary) and salt["file.get_hash"](binary, "sha256") == checksum %}
{%- set cached = salt["cp.cache_file"](source, saltenv) if checksum and not current else "" %}
{%- set found = salt["file.get_hash"](cached, "sha256") if cached else "" %}

{%- if not source %}
{%-   set problem = "Set nodetrust:version or nodetrust:source in the pillar, as text in quotes." %}
{%- elif not checksum %}
{%-   set problem = "There is no SHA-256 checksum for " ~ source ~ " in " ~ checksum_origin ~ "." %}
{%- elif not current and not cached %}
{%-   set problem = source ~ " is not on the file server." %}
{%- elif not current and found != checksum %}
{%-   set problem = source ~ " was not installed: its SHA-256 is " ~ found ~ ", but " ~ checksum_origin ~ " has " ~ checksum ~ "." %}
{%- else %}
{%-   set problem = "" %}
{%- endif %}

nodetrust-binary:
{%- if problem %}
  test.configurable_test_state:
    - result: False
    - changes: False
    - comment: {{ problem | json }}
{%- else %}
  file.managed:
    - name: {{ binary | json }}
{%-   if current %}
    - replace: False
{%-   else %}
    - source: {{ cached | json }}
    - makedirs: True
    - show_changes: False
{%-   endif %}
{%-   if not windows %}
    - mode: "0755"
{%-   endif %}
{%- endif %}
