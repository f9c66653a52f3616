package hiera

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const defaults = "version: 5\ndefaults: {lookup_key: eyaml_lookup_key, " +
	"options: &o {pkcs7_private_key: /d, pkcs7_public_key: /p}}\nhierarchy:\n"

var configs = map[string][]string{
	defaults + "- {name: inherits}":                                                {"/d", "/p"},
	defaults + "- {options: {pkcs7_private_key: /own}}":                            {"/own"},
	defaults + "- {options: {<<: *o, pkcs7_private_key: '/k/%{environment}.pem'}}": {"/k/*.pem", "/p"},
	defaults + "- {options: {<<: *o, pkcs7_private_key_env_var: KEY}}":             {"/p"},
	defaults + "- {data_hash: yaml_data}":                                          nil,
	":backends: [eyaml, yaml]\n:eyaml:\n  :pkcs7_private_key: /v3\n":               {"/v3"},
	":backends: yaml\n:eyaml:\n  :pkcs7_private_key: /unused\n":                    nil,
	"": nil,
}

func TestKeys(t *testing.T) {
	for config, want := range configs {
		pairs, err := parse("hiera.yaml", []byte(config))
		var got []string
		for _, pair := range pairs {
			got = append(got, strings.Fields(pair.Private.Pattern+" "+pair.Public.Pattern)...)
		}
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("%s: %v\n%s", config, err, diff)
		}
	}
}

func FuzzParse(f *testing.F) {
	for config := range configs {
		f.Add(config)
	}
	f.Fuzz(func(t *testing.T, config string) {
		pairs, _ := parse("hiera.yaml", []byte(config))
		for _, pair := range pairs {
			if key := pair.Private; (key.Pattern == "") != (key.Written == "") {
				t.Errorf("a key without a path: %+v", key)
			}
		}
	})
}
