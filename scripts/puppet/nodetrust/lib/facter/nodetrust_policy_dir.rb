# frozen_string_literal: true

# Where nodetrust::ownership_policy writes its rules. The vardir would not do: it
# belongs to the service account, which could then have root change any file.
Facter.add(:nodetrust_policy_dir) do
  setcode { Puppet[:confdir] if defined?(Puppet) }
end
