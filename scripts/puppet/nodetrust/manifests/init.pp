# @summary Says where the nodetrust binary is, and installs it if given a package or a source.
#
# @example From a repository
#   class { 'nodetrust': package => 'nodetrust' }
#
# @example From the file server
#   class { 'nodetrust':
#     source   => 'puppet:///modules/profile/nodetrust_1.2.0_linux_amd64',
#     checksum => lookup('nodetrust_sha256'),
#   }
#
# @param binary The program's full path.
# @param package The name of the package to install.
# @param package_ensure The package's version, or installed or latest.
# @param package_source The .deb or .rpm, if it is in no repository.
# @param package_provider The package's provider, such as dpkg or rpm, if not the system's default.
# @param source The binary itself, as for a file resource: a puppet: or https: URL, or a path.
# @param checksum The SHA-256 of the source. A file with another is not installed.
# @param timer Whether the node repairs itself: true, false, or the time between two runs, such as '15m'.
#   By default the timer is left as it is.
class nodetrust (
  String[1]                                $binary           = $facts['os']['family'] ? {
    'windows' => 'C:/Program Files/nodetrust/nodetrust.exe',
    'FreeBSD' => '/usr/local/bin/nodetrust',
    'Darwin'  => '/usr/local/bin/nodetrust',
    default   => '/usr/bin/nodetrust',
  },
  Optional[String[1]]                      $package          = undef,
  String[1]                                $package_ensure   = 'installed',
  Optional[String[1]]                      $package_source   = undef,
  Optional[String[1]]                      $package_provider = undef,
  Optional[String[1]]                      $source           = undef,
  Optional[Pattern[/\A[0-9a-fA-F]{64}\z/]] $checksum         = undef,
  Optional[Variant[Boolean, String[1]]]    $timer            = undef,
) {
  if $package and $source {
    fail('Class[Nodetrust] takes package or source, but not both')
  }
  if ($source == undef) != ($checksum == undef) {
    fail('Class[Nodetrust] takes source and checksum together')
  }
  if $package == undef and ($package_source or $package_provider or $package_ensure != 'installed') {
    fail('Class[Nodetrust] needs package, the name of the package, to install one')
  }

  if $package {
    package { $package:
      ensure   => $package_ensure,
      source   => $package_source,
      provider => $package_provider,
    }
    Package[$package] -> Nodetrust::Run <| |>
  } elsif $source {
    $windows = $facts['os']['family'] == 'windows'
    # Any other directory is the manifest's own, and Puppet makes it first if the manifest declares it.
    if $binary == 'C:/Program Files/nodetrust/nodetrust.exe' {
      file { 'C:/Program Files/nodetrust': ensure => directory }
    }
    file { $binary:
      ensure         => file,
      source         => $source,
      checksum       => sha256,
      checksum_value => $checksum.downcase,
      mode           => unless $windows { '0755' },
      backup         => false,
      show_diff      => false,
    }
    File[$binary] -> Nodetrust::Run <| |>
  }

  unless $timer == undef {
    nodetrust::run { 'timer':
      arguments => $timer ? {
        true    => ['timer', 'enable'],
        false   => ['timer', 'disable'],
        default => ['timer', 'enable', "--every=${timer}"],
      },
    }
  }
}
