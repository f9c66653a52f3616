# frozen_string_literal: true

require 'json'
require 'open3'

module PuppetX
  # Runs `nodetrust doctor` for the fact and the Ruby task.
  module Nodetrust
    PLACES = ['/usr/bin/nodetrust', '/usr/local/bin/nodetrust', 'C:/Program Files/nodetrust/nodetrust.exe'].freeze

    # The program's path, or nil where it is not installed.
    def self.binary
      on_path = ENV.fetch('PATH', '').split(File::PATH_SEPARATOR).product(%w[nodetrust nodetrust.exe]).map { |parts| File.join(parts) }
      (PLACES + on_path).find { |path| File.file?(path) && File.executable?(path) }
    end

    # The JSON report, which nodetrust prints whatever its exit code.
    def self.doctor(*flags)
      output, = Open3.capture2(binary, 'doctor', '--json', *flags)
      JSON.parse(output)
    end
  end
end
