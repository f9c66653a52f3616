# frozen_string_literal: true

require 'etc'
require 'open3'
require 'timeout'
require 'puppet/provider/exec'

# The module's commands are execs so that a manifest can refer to them, collect them and give them defaults.
Puppet::Type.type(:exec).provide(:nodetrust, parent: Puppet::Provider::Exec) do
  desc <<~DOC
    Runs a command that is given as an array, with the nodetrust_secret of the same title on its standard input.
    Puppet's own providers can feed a command only from a file, which would put the secret on the disk.
  DOC

  def run(command, check = false)
    # A manifest may have added a guard of its own, as a line for the shell.
    return resource.class.defaultprovider.new(resource).run(command, check) unless command.is_a?(Array)

    program = command.first
    debug "Executing#{' check' if check} '#{command.join(' ')}'"
    # Under --noop the program may be yet to be installed, and then there is work to do.
    output = check && resource.noop? && !which(program) ? result('', 1) : capture(*command)
    [output, output]
  rescue Errno::ENOENT => e
    raise ArgumentError, "Could not run nodetrust: #{e.message}. The class nodetrust can install it. " \
                         "If it is installed somewhere else, set that class's parameter binary."
  end

  private

  def capture(program, *arguments)
    variables = environment.transform_keys(&:to_s)
    # A manifest that declares nodetrust::run itself may have the command read the secret from this variable.
    variables['NODETRUST_SECRET'] = secret if arguments.any?(/(\A|=)NODETRUST_SECRET\z/)

    # The pair keeps Ruby from handing a lone program name to a shell.
    Open3.popen2e(variables, [program, program], *arguments, spawn_options) do |input, output, process|
      Timeout.timeout(resource[:timeout], Timeout::Error) do
        feed(input)
        result(output.read, process.value.exitstatus)
      end
    rescue Timeout::Error
      # TERM lets an enrolment save a key that is on its way. Ruby on Windows can only kill.
      Process.kill(Gem.win_platform? ? :KILL : :TERM, process.pid)
      Process.kill(:KILL, process.pid) unless process.join(100)
      raise
    end
  end

  def feed(input)
    input.binmode.write(secret)
  rescue Errno::EPIPE
    debug 'The command ended without needing its secret'
  ensure
    input.close
  end

  def secret
    value = resource.catalog.resource(:nodetrust_secret, resource.title)&.[](:value)
    value.respond_to?(:unwrap) ? value.unwrap : value
  end

  def spawn_options
    user = resource[:user] && Etc.getpwuid(Puppet::Util.uid(resource[:user]))
    group = resource[:group] ? Puppet::Util.gid(resource[:group]) : user&.gid
    { chdir: resource[:cwd], uid: user&.uid, gid: group, umask: resource[:umask] }.compact
  end

  def result(text, status)
    Puppet::Util::Execution::ProcessOutput.new(text, status)
  end
end
