# frozen_string_literal: true

require_relative '../puppet_x/nodetrust'

# What `nodetrust doctor` finds, without the messages: they change from run to run,
# and would churn PuppetDB. It asks no server, since every run would wait for the answer.
Facter.add(:nodetrust) do
  confine { PuppetX::Nodetrust.binary }
  setcode do
    report = PuppetX::Nodetrust.doctor('--offline')
    ids = ->(severity) { report['findings'].select { |f| f['severity'] == severity }.map { |f| f['id'] }.uniq }
    {
      'ok' => report['ok'],
      'status' => report['result'].fetch('status', 'unknown'),
      'components' => report['result'].fetch('components', []),
      'services' => report['result'].fetch('services', []).to_h { |service| service.values_at('name', 'state') },
      'errors' => ids.call('error'),
      'warnings' => ids.call('warning'),
      # The times are in UTC and of one form, so they sort as text.
      'soonest_expiry' => report['result'].fetch('expiries', []).min_by { |expiry| expiry['not_after'] }
    }.compact
  end
end
