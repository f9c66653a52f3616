package appliance

import "testing"

func TestKinship(t *testing.T) {
	for url, names := range map[string]map[Kinship][]string{
		"https://h.example": {
			Same: {"https://h.example", "https://h.example/", "https://h.example//authn",
				"HTTPS://H.Example.:443/authn"},
			HostPort:    {"h.example:443", "h.example:443/authn"},
			BareHost:    {"h.example", "H.EXAMPLE", "h.example/authn"},
			Variant:     {"https://h.example/api/authn", "http://h.example:443/authn"},
			OtherScheme: {"http://h.example/authn"},
			Stranger: {"", "default", "https://h.example.other/authn",
				"https://h.example:8443/authn", "h.example:8443", "https://h.example:4430",
				"https://h.example/authn-ldap/x",
				"https://h.example/authn:login", "git:https://h.example", "https://u@h.example", " h.example"},
		},
		"https://h.example:8443/api/": {
			Same:     {"https://h.example:8443/api/authn", "https://h.example:8443/api//authn"},
			HostPort: {"h.example:8443"}, BareHost: {"h.example"},
			Variant:  {"https://h.example:8443/authn"},
			Stranger: {"https://h.example:8443/api2", "https://h.example/api/authn", "h.example:443"},
		},
		"https://[2001:db8::10]:8443": {
			Same: {"https://[2001:DB8:0::10]:8443/authn"}, HostPort: {"[2001:db8::10]:8443"},
			BareHost: {"[2001:db8::10]", "2001:db8::10"},
			Stranger: {"[2001:db8::100]:8443", "2001:db8::10:8443"},
		},
	} {
		a, err := Parse(url)
		if err != nil {
			t.Fatal(err)
		}
		for want, list := range names {
			for _, name := range list {
				if got := a.Kinship(name); got != want {
					t.Errorf("%q to %s: got %d, want %d", name, url, got, want)
				}
			}
		}
	}
}

func TestBadURLs(t *testing.T) {
	for _, url := range []string{"", "https://", "ftp://h", "https://h:0", "https://h:x",
		"https://h:99999", "https://a b", "https://h?x", "https://::1", "https://hé"} {
		if _, err := Parse(url); err == nil {
			t.Errorf("%q was accepted", url)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"https://h:443/api/", "HTTP://[::1]:80", "h:8443", " https://h", "https://h:/authn"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, url string) {
		a, err := Parse(url)
		if err != nil {
			return
		}
		if a.Flaw != nil {
			a.PuppetRaises()
			return
		}
		if a.Kinship(a.ExactName()) != Same || a.Kinship(a.PuppetName()) != Same ||
			!a.PuppetAccepts(a.PuppetName(), false) {
			t.Errorf("%q does not know its own names, %q and %q", url, a.ExactName(), a.PuppetName())
		}
	})
}
