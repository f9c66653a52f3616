package saltversion

import (
	"testing"

	"github.com/nodetrust/nodetrust/internal/machine/machinetest"
)

func TestParse(t *testing.T) {
	for spelled, want := range map[string]string{
		"3004": "3004", "3006": "3006.0", "v3006.8": "3006.8", "3006.9-dev": "3006.9", "2018.3.3": "2018.3",
		"3004.1+dfsg-2": "3004.1", "3007.0rc1": "3007.0",
		"": "", "latest": "", "3006.x": "", "30o6": "", "306": "", "3006.": "",
	} {
		if got, err := Parse(spelled); (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("%q gives %s, %v; want %q", spelled, got, err, want)
		}
	}
}

func TestChoose(t *testing.T) {
	for path, want := range map[string]string{
		"opt/saltstack/salt/lib/python3.10/site-packages/salt-3006.7.dist-info/":   "3006.7 (installed)",
		"usr/lib/python3.6/site-packages/salt-3004-py3.6.egg-info/":                "3004 (installed)",
		"Program Files/Salt Project/Salt/Lib/site-packages/salt-3007.1.dist-info/": "3007.1 (installed)",
		"usr/lib/python3/dist-packages/salt-lint-0.9.dist-info/":                   "3008.6 (newest known)",
	} {
		got, err := Choose(machinetest.Mount(t, machinetest.Disk(t, machinetest.Files{path: ""}), ""), "")
		if err != nil || got.Describe() != want {
			t.Errorf("%s gives %s, %v; want %s", path, got.Describe(), err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("v3004.1+dfsg-2")
	f.Fuzz(func(t *testing.T, s string) {
		if v, err := Parse(s); err == nil {
			if again, err := Parse(v.String()); err != nil || again != v {
				t.Errorf("%q gives %s, which gives %s, %v", s, v, again, err)
			}
		}
	})
}
