package conjur_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/nodetrust/nodetrust/identity/conjur"
)

// This enrols a host and tries its key. Redeeming a token for a host that exists kills that host's earlier key.
func Example() {
	ctx := context.Background()
	client, err := conjur.New("https://conjur.example.test", nil, 0)
	if err != nil {
		log.Fatal(err)
	}
	host, err := client.CreateHost(ctx, os.Getenv("HOST_FACTORY_TOKEN"), "web/node-01")
	if err != nil {
		log.Fatal(err)
	}
	switch err := client.Authenticate(ctx, host.Account, host.Login, host.APIKey); {
	case errors.Is(err, conjur.ErrRejected):
		fmt.Println("the server has already replaced the key of", host.Login)
	case err != nil:
		fmt.Println("could not tell:", err)
	default:
		fmt.Println(host.Login, "is enrolled")
	}
}
