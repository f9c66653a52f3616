# @summary One nodetrust command, guarded by its own --check.
#
# The guard writes nothing, which matters because Puppet runs it under --noop too. A guard
# that cannot tell (exit 2 or 3) lets the command run, which then fails with the cause.
#
# @param arguments The command and its flags. As an array they never meet a shell.
# @param secret Reaches the command on its standard input, and never its command line.
# @api private
define nodetrust::run (
  Array[String[1], 1]            $arguments,
  Optional[Sensitive[String[1]]] $secret = undef,
) {
  include nodetrust
  $command = [$nodetrust::binary] + $arguments

  if $secret {
    nodetrust_secret { "nodetrust ${title}":
      value => $secret,
    }
  }
  exec { "nodetrust ${title}":
    provider  => nodetrust,
    command   => $command,
    # A flat array would be several guards.
    unless    => [$command + ['--check']],
    logoutput => true,
  }
}
