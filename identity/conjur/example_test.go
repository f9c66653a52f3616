package conjur_test

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"

	"github.com/nodetrust/nodetrust/identity/conjur"
	"github.com/nodetrust/nodetrust/internal/testrig/conjurtest"
)

// Redeeming a token a second time kills the first key.
func Example() {
	server := httptest.NewServer(conjurtest.NewHandler())
	defer server.Close()
	ctx := context.Background()

	client, _ := conjur.New(server.URL, nil, 0)
	host, _ := client.CreateHost(ctx, conjurtest.Token, "web/node-01")
	fmt.Println(host.Login, client.Authenticate(ctx, host.Account, host.Login, host.APIKey))

	_, _ = client.CreateHost(ctx, conjurtest.Token, "web/node-01")
	fmt.Println(errors.Is(client.Authenticate(ctx, host.Account, host.Login, host.APIKey), conjur.ErrRejected))
	// Output:
	// host/web/node-01 <nil>
	// true
}
