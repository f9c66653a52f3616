package puppet

import "testing"

var attributeFiles = map[string]bool{
	"":                    true,
	"extension_requests:": true,
	"custom_attributes: {1.2.840.113549.1.9.7: secret}\nextension_requests: {pp_role: shop}": true,
	"extension_requests: {pp_rolle: shop}":                                                   false,
	"extension_request: {pp_role: shop}":                                                     false,
	"extension_requests: [pp_role]":                                                          false,
	"extension_requests: {":                                                                  false,
	"- pp_role":                                                                              false,
}

func TestAttributesFromWhichPuppetMakesNoRequest(t *testing.T) {
	for file, isSound := range attributeFiles {
		if err := checkAttributes("csr_attributes.yaml", []byte(file)); (err == nil) != isSound {
			t.Errorf("%q gives %v", file, err)
		}
	}
}

func FuzzAttributes(f *testing.F) {
	for file := range attributeFiles {
		f.Add([]byte(file))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := checkAttributes("csr_attributes.yaml", data); err != nil && err.Error() == "" {
			t.Error("the fault has no words")
		}
	})
}
