# @summary One nodetrust command, guarded by its own --check.
#
# The guard writes nothing, which matters because Puppet runs it under --noop too. A guard
# that cannot tell (exit 2 or 3) lets the command run, which then fails with the cause.
#
# @param arguments The command and its flags. As an array they never meet a shell.
# @param secret Reaches the command as $NODETRUST_SECRET, and never its command line.
# @api private
define nodetrust::run (
  Array[String[1], 1]            $arguments,
  Optional[Sensitive[String[1]]] $secret = undef,
) {
  include nodetrust
  $command = [$nodetrust::binary] + $arguments

  exec { "nodetrust ${title}":
    command     => $command,
    # A flat array would be several guards.
    unless      => [$command + ['--check']],
    # Puppet takes a Sensitive array, but not an array with a Sensitive member.
    environment => $secret.then |$value| { Sensitive(["NODETRUST_SECRET=${value.unwrap}"]) },
    logoutput   => true,
  }
}
