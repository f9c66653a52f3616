# Runs a nodetrust command, such as "doctor" or "pki accept", as a task, with only sh and sed, since a Salt minion has no Ruby.
# Each parameter is a variable such as PT_only, which holds text as it is and anything else as JSON.
set -fu
command=$1
shift

# Ends a task that has no report. The message must need no escape in JSON.
give_up() {
	printf '{"ok":false,"error":{"message":"%s"},"_error":{"kind":"nodetrust/unknown","msg":"%s","details":{}}}\n' "$1" "$1"
	exit 1
}

# Prints, still escaped, the string that follows a key in the report. No string can hold such a key unescaped.
text_after() {
	printf '%s\n' "$report" | sed -En 's/.*'"$1"'"(([^"\\]|\\.)*)".*/\1/p'
}

for name in only skip fail_on offline live sign_in timeout list fingerprint restart \
	tool from id unseen_for server certname expiring expires_in dns_alt_names valid_for; do
	eval "value=\${PT_$name-}"
	flag=--$(echo "$name" | sed 's/_/-/g')
	case $value in
	'' | null | false | '[]') ;;
	true) set -- "$@" "$flag" ;;
	'['*']')
		items=${value#?}
		items=${items%?},
		while [ -n "$items" ]; do
			item=${items%%,*}
			items=${items#*,}
			item=${item# }
			text=${item#\"}
			text=${text%\"}
			case $text in *[\"\\]*) item= ;; esac
			[ "$item" = "\"$text\"" ] || give_up "$name holds a quote, a comma or a backslash, which no valid value has"
			set -- "$@" "$flag=$text"
		done
		;;
	*) set -- "$@" "$flag=$value" ;;
	esac
done

planning=false
if [ "$command" != doctor ] && [ "${PT__noop-}" = true ]; then
	planning=true
	set -- "$@" --check
fi

# A login through sudo often has a PATH without /usr/local/bin.
binary=$(PATH=/usr/bin:/usr/local/bin:$PATH command -v nodetrust) || give_up "nodetrust is not installed"
report=$("$binary" $command --json "$@" </dev/null)
status=$?
case $report in
'{'*'}') ;;
*) give_up "nodetrust exited with $status and printed no report" ;;
esac

# A plan is what --noop asks for, although --check exits 1 when there is one.
case $planning:$status:$report in
true:0:* | false:0:* | true:1:*'"changes":[{'*)
	printf '%s\n' "$report"
	exit 0
	;;
esac

kind=unknown
message=$(text_after '"error":[{]"message":')
if [ -z "$message" ]; then
	kind=fault
	message=$(text_after '"verdict":')
	[ -n "$message" ] || message=$(text_after '"findings":\[[{]"id":"[^"]*","severity":"[^"]*","subject":"[^"]*","message":')
fi
printf '%s,"_error":{"kind":"nodetrust/%s","msg":"%s","details":{}}}\n' "${report%?}" "$kind" "$message"
exit 1
