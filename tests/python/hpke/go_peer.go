// Go's crypto/hpke as the other side. For each JSON request on standard input, it opens what was
// sealed to the seed's key, seals the same message anew, and exports a secret as the receiver.
package main

import (
	"crypto/hpke"
	"encoding/json"
	"log"
	"os"
)

type request struct {
	KEM, KDF, AEAD          uint16
	Seed, Info, AAD, Sealed []byte
	EncBytes                int
}

type reply struct {
	PublicKey, Opened, Exported, Sealed []byte
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func answer(r request) reply {
	kdf, aead := must(hpke.NewKDF(r.KDF)), must(hpke.NewAEAD(r.AEAD))
	key := must(must(hpke.NewKEM(r.KEM)).NewPrivateKey(r.Seed))
	recipient := must(hpke.NewRecipient(r.Sealed[:r.EncBytes], key, kdf, aead, r.Info))
	opened := must(recipient.Open(r.AAD, r.Sealed[r.EncBytes:]))
	enc, sender, err := hpke.NewSender(key.PublicKey(), kdf, aead, r.Info)
	if err != nil {
		log.Fatal(err)
	}
	return reply{
		PublicKey: key.PublicKey().Bytes(),
		Opened:    append([]byte{}, opened...),
		Exported:  must(recipient.Export("context", 40)),
		Sealed:    append(enc, must(sender.Seal(r.AAD, opened))...),
	}
}

func main() {
	requests, replies := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for requests.More() {
		var r request
		if err := requests.Decode(&r); err != nil {
			log.Fatal(err)
		}
		if err := replies.Encode(answer(r)); err != nil {
			log.Fatal(err)
		}
	}
}
