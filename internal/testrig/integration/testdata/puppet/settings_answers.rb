# Prints what Puppet makes of the puppet.conf on each disk.
# Standard input has rows of a disk's directory and a section. The arguments are the host's name and the settings to print.
require 'json'
require 'puppet'

HOST, *ASKED = ARGV
# These two would ask Facter, and so the network.
Puppet::Settings.define_singleton_method(:default_certname) { HOST.downcase }
Puppet::Settings.define_singleton_method(:domain_fact) { '' }

def resolve(root, section)
  complaints = []
  Puppet::Util::Log.newdestination(Puppet::Test::LogCollector.new(complaints))
  mode = Puppet::Util::RunMode[section.to_sym]
  Puppet.settings.preferred_run_mode = section
  Puppet.settings.initialize_global_settings(['--confdir', "#{root}/etc/puppet"])
  Puppet.settings.initialize_app_defaults(Puppet::Settings.app_defaults_for_run_mode(mode))
  Puppet.settings.each { |name, setting| Puppet[name] if setting.is_a?(Puppet::Settings::FileSetting) }
  values = ASKED.to_h { |name| [name, Puppet[name.to_sym].to_s.gsub(root, '')] }
  { values: values, failure: complaints.select { |log| log.level == :err }.join }
rescue StandardError, SystemStackError => e
  { failure: e.message }
end

# Puppet reads its settings once in a process, so each disk gets its own.
answers = JSON.parse($stdin.read).map do |row|
  IO.popen('-') do |child|
    next JSON.parse(child.read) if child

    Dir.chdir('/')
    $stdout.syswrite(JSON.generate(resolve(row['root'], row['section'])))
    exit!
  end
end
puts JSON.generate(answers)
