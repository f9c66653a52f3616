# frozen_string_literal: true

require_relative '../puppet_x/nodetrust'

# What `nodetrust doctor` finds, without the messages: they change from run to run,
# and would churn PuppetDB.
Facter.add(:nodetrust) do
  confine { PuppetX::Nodetrust.binary }
  setcode do
    report = PuppetX::Nodetrust.doctor
    ids = ->(severity) { report['findings'].select { |f| f['severity'] == severity }.map { |f| f['id'] }.uniq }
    {
      'ok' => report['ok'],
      'status' => report['result'].fetch('status', 'unknown'),
      'components' => report['result'].fetch('components', []),
      'errors' => ids.call('error'),
      'warnings' => ids.call('warning'),
      # The times are in UTC and of one form, so they sort as text.
      'soonest_expiry' => report['result'].fetch('expiries', []).min_by { |expiry| expiry['not_after'] }
    }.compact
  end
end
