package puppetconf

import (
	"encoding/asn1"
	"slices"
	"strconv"
	"strings"
)

// The arcs below which a CA lets a request have extensions.
const (
	RegisteredArc    = "1.3.6.1.4.1.34380.1.1."
	PrivateArc       = "1.3.6.1.4.1.34380.1.2."
	AuthorizationArc = "1.3.6.1.4.1.34380.1.3."
)

// cliAuthOID is the extension pp_cli_auth, by which the default rules know the CA's own command line.
var cliAuthOID = asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 34380, 1, 3, 39}

// registeredNames are those of the extensions below RegisteredArc, which are numbered from 1.
var registeredNames = strings.Fields(`pp_uuid pp_instance_id pp_image_name pp_preshared_key pp_cost_center pp_product
	pp_project pp_application pp_service pp_employee pp_created_by pp_environment pp_role pp_software_version
	pp_department pp_cluster pp_provisioner pp_region pp_datacenter pp_zone pp_network pp_securitypolicy
	pp_cloudplatform pp_apptier pp_hostname pp_owner`)

var authorizationNumbers = map[string]int{
	"pp_authorization": 1, "pp_auth_auto_renew": 2, "pp_auth_role": 13, "pp_cli_auth": 39,
}

// ExtensionOID returns the number of an extension that is given by one of Puppet's names, or by that number.
func ExtensionOID(name string) (oid string, isKnown bool) {
	if i := slices.Index(registeredNames, name); i >= 0 {
		return RegisteredArc + strconv.Itoa(i+1), true
	} else if number := authorizationNumbers[name]; number > 0 {
		return AuthorizationArc + strconv.Itoa(number), true
	}
	return name, strings.Trim(name, "0123456789.") == ""
}
