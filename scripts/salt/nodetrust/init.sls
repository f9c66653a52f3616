{#- Installs the nodetrust program from the file server, if its SHA-256 is the expected one.

    file.managed ignores source_hash for a salt:// source, so the copy in the minion's cache is checked here,
    and that copy is what gets installed. Only Salt's own states are used, so nothing has to be synced first.
    There is no map.jinja, because a minion of 3006.0 fails on an import in a file that another includes. #}
{%- set settings = salt["config.get"]("nodetrust", {}, merge="recurse") %}
{%- set windows = grains["kernel"] == "Windows" %}

{%- set program_files = salt["environ.get"]("ProgramW6432", "C:\\Program Files") %}
{%- set binary = settings.get("binary") or (program_files ~ "\\nodetrust\\nodetrust.exe" if windows else "/usr/local/bin/nodetrust") %}

{#- YAML reads an unquoted 1.10 as 1.1, so a version that is not text counts as none. #}
{%- set version = settings["version"].lstrip("v") if settings.get("version") is string else "" %}
{%- set processor = grains["cpuarch"] | lower %}
{%- set architecture = {"x86_64": "amd64", "aarch64": "arm64"}.get(processor, processor) %}
{%- set release_file = ["nodetrust", version, grains["kernel"] | lower, architecture] | join("_") ~ (".exe" if windows else "") %}
{%- set source = settings.get("source") or (version and "salt://nodetrust/files/" ~ release_file) %}

{%- set checksums = [] %}
{%- if "checksum" in settings %}
{%-   set checksum_origin = "nodetrust:checksum" %}
{%-   do checksums.append(settings["checksum"] | string) %}
{%- elif source %}
{%-   set directory, _, file_name = source.rpartition("/") %}
{%-   set checksum_origin = directory ~ "/SHA256SUMS" %}
{%-   for line in (salt["cp.get_file_str"](checksum_origin, saltenv) or "").lstrip("\ufeff").splitlines() %}
{%-     if line.split()[1:] in ([file_name], ["*" ~ file_name]) %}
{%-       do checksums.append(line.split()[0]) %}
{%-     endif %}
{%-   endfor %}
{%- endif %}
{%- set checksum = checksums[0] | trim | lower if checksums else "" %}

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

{%- set timer = settings.get("timer") %}
{%- if timer is not none %}
{%-   set program = '"' ~ binary ~ '"' if windows else binary | quote %}
{%-   set every = "" if timer in (true, false) else " --every=" ~ timer | string | quote %}
{%-   set command = program ~ " timer " ~ ("enable" if timer else "disable") ~ every %}

nodetrust-timer:
  cmd.run:
    - name: {{ command | json }}
    - unless: {{ (command ~ " --check") | json }}
    - require:
      - nodetrust-binary
{%- endif %}
