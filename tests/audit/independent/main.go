// Checks seals and proofs with Go's sumdb packages, which share no code with Oversight.
// Reads a list of cases as JSON, and prints one line for each: "ok", or why not.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

// A line of proofs.jsonl, with the entry that it belongs to.
type step struct {
	Index  int64
	Before []tlog.Hash
	Entry  *string
}

type check struct {
	Kind, Key, Seal, Earlier, Entry string
	Index                           int64
	Proof                           []tlog.Hash
	Steps                           []step
}

func open(key, seal string) (tree tlog.Tree, err error) {
	verifier, err := note.NewVerifier(key)
	if err != nil {
		return
	}
	opened, err := note.Open([]byte(seal), note.VerifierList(verifier))
	if err != nil {
		return
	}
	lines := strings.Split(opened.Text, "\n")
	if len(lines) != 4 || lines[0] != verifier.Name() {
		return tree, errors.New("not a checkpoint of this log")
	}
	if tree.N, err = strconv.ParseInt(lines[1], 10, 64); err == nil {
		tree.Hash, err = tlog.ParseHash(lines[2])
	}
	return
}

// Derives each entry's ordinary inclusion proof from the shared hashes, and checks it.
func filtered(tree tlog.Tree, steps []step) error {
	known := map[int64]tlog.Hash{}
	var at int64
	put := func(level int, hash tlog.Hash) {
		n := at >> level
		at += 1 << level
		known[tlog.StoredHashIndex(level, n)] = hash
		for ; n&1 == 1; n, level = n>>1, level+1 {
			hash = tlog.NodeHash(known[tlog.StoredHashIndex(level, n-1)], hash)
			known[tlog.StoredHashIndex(level+1, n>>1)] = hash
		}
	}
	for _, each := range steps {
		for _, hash := range each.Before {
			level := 0
			for at%(2<<level) == 0 && at+2<<level <= each.Index {
				level++
			}
			put(level, hash)
		}
		if each.Entry != nil {
			put(0, tlog.RecordHash([]byte(*each.Entry)))
		}
	}
	reader := tlog.HashReaderFunc(func(indexes []int64) (hashes []tlog.Hash, _ error) {
		for _, index := range indexes {
			hashes = append(hashes, known[index])
		}
		return
	})
	for _, each := range steps[:len(steps)-1] {
		proof, err := tlog.ProveRecord(tree.N, each.Index, reader)
		if err == nil {
			leaf := tlog.RecordHash([]byte(*each.Entry))
			err = tlog.CheckRecord(proof, tree.N, tree.Hash, each.Index, leaf)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func run(c check) error {
	tree, err := open(c.Key, c.Seal)
	if err != nil {
		return err
	}
	switch c.Kind {
	case "seal":
		return nil
	case "inclusion":
		leaf := tlog.RecordHash([]byte(c.Entry))
		return tlog.CheckRecord(c.Proof, tree.N, tree.Hash, c.Index, leaf)
	case "consistency":
		earlier, err := open(c.Key, c.Earlier)
		if err != nil {
			return err
		}
		return tlog.CheckTree(c.Proof, tree.N, tree.Hash, earlier.N, earlier.Hash)
	case "filtered":
		return filtered(tree, c.Steps)
	}
	panic(c.Kind)
}

func main() {
	var checks []check
	if err := json.NewDecoder(os.Stdin).Decode(&checks); err != nil {
		panic(err)
	}
	for _, c := range checks {
		if err := run(c); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println("ok")
		}
	}
}
