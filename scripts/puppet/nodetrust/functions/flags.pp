# @summary Turns values into flags. One that is undef or false gives none, and an array repeats its flag.
# @api private
function nodetrust::flags(Hash[String, Variant[Undef, Boolean, String, Array[String]]] $values) >> Array[String] {
  $values.map |$name, $value| {
    $value ? {
      undef   => [],
      false   => [],
      true    => ["--${name}"],
      default => Array($value, true).map |$one| { "--${name}=${one}" },
    }
  }.flatten
}
