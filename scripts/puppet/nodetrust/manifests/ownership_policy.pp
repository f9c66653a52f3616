# @summary Owners, modes and access, kept by the smallest change that satisfies the rules.
#
# With neither rules nor a profile, it applies the profiles that fit the machine. A change
# that a resource of the agent's cached catalog would undo is refused, and that resource is named.
# puppet apply caches no catalog, so there it makes the change on every run.
#
# @example
#   nodetrust::ownership_policy { 'eyaml':
#     rules => [{ path => '/etc/puppetlabs/puppet/keys', recurse => true, readable_by => ['pe-puppet'] }],
#   }
#
# @param rules The rules, as in a policy file.
# @param profile A built-in profile.
# @param policy_file Where the rules are written.
define nodetrust::ownership_policy (
  Optional[Array[Hash[String, Data], 1]] $rules       = undef,
  Optional[String[1]]                    $profile     = undef,
  String[1]                              $policy_file = "${facts['nodetrust_policy_dir']}/nodetrust-${title.regsubst('[^A-Za-z0-9_.-]', '_', 'G')}.yaml",
) {
  if $rules {
    file { $policy_file:
      ensure  => file,
      # JSON is YAML, and Ruby has it without another module.
      content => inline_template('<%= JSON.pretty_generate("version" => 1, "rules" => @rules) + "\n" %>'),
      before  => Nodetrust::Run["ownership fix ${title}"],
    }
  }
  nodetrust::run { "ownership fix ${title}":
    arguments => ['ownership', 'fix'] + nodetrust::flags({ 'policy' => $rules.then |$_| { $policy_file }, 'profile' => $profile }),
  }
}
