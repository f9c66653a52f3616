#!/usr/bin/env ruby
# frozen_string_literal: true

# For a runner that offers neither a shell nor PowerShell.
# Bolt keeps a module's layout on the target for a task that names files.
require_relative '../lib/puppet_x/nodetrust'

parameters = JSON.parse($stdin.read)
flags = %w[only skip fail_on offline live sign_in timeout list].flat_map do |name|
  flag = "--#{name.tr('_', '-')}"
  Array(parameters[name] || nil).map { |value| value == true ? flag : "#{flag}=#{value}" }
end
report = if PuppetX::Nodetrust.binary
           PuppetX::Nodetrust.doctor(*flags)
         else
           { 'ok' => false, 'error' => { 'message' => 'nodetrust is not installed' } }
         end
unless report['ok']
  message = report.dig('error', 'message') || report.dig('result', 'verdict')
  report['_error'] = { 'kind' => "nodetrust/#{report.key?('error') ? 'unknown' : 'fault'}", 'msg' => message, 'details' => {} }
end
puts JSON.generate(report)
exit(report['ok'] ? 0 : 1)
