package wasmill

import (
	"encoding/json"
	"errors"
	"slices"

	"wasmill/internal/abi"
)

// Snapshotter is an operator that keeps something in its own memory, and hands it over for checkpoints.
//
// The host cannot undo changes to that memory, so such an operator gets one record a call, and a panic
// sends the job back to its last checkpoint. Prefer state.
type Snapshotter interface {
	// Save adds all that the operator keeps to the snapshot.
	Save(snapshot *Snapshot) error
	// Restore takes back one entry when the job resumes. The key is empty if it was saved with none.
	Restore(key Key, value Raw) error
}

// snapshotterOf refuses half a Snapshotter, whose memory would be lost in silence.
func snapshotterOf(operator any) (Snapshotter, error) {
	_, saves := operator.(interface{ Save(*Snapshot) error })
	_, restores := operator.(interface{ Restore(Key, Raw) error })
	if saves != restores {
		return nil, errors.New("the operator needs both `Save` and `Restore`, as in `wasmill.Snapshotter`")
	}
	snapshotter, _ := operator.(Snapshotter)
	return snapshotter, nil
}

// Snapshot collects an operator's own memory, in entries that a rescale can redistribute.
type Snapshot struct{ entries []abi.Entry }

// Add adds an entry, which follows its key in a rescale. Those with an empty key are split evenly.
func (s *Snapshot) Add(key Key, value any) {
	if key != "" && !json.Valid([]byte(key)) {
		fail("%q is not a key's JSON text; save what `Context.Key` gives", key)
	}
	entry := abi.Entry{Keyed: key != "", Key: string(key), Value: appendJSON(nil, value, "the saved entry")}
	s.entries = append(s.entries, entry)
}

func (g *guest) KeepsMemory() bool { return g.setup.memory != nil }

func (g *guest) Save() (entries []abi.Entry, err error) {
	defer g.finish(&err)
	var snapshot Snapshot
	err = g.setup.memory.Save(&snapshot)
	return snapshot.entries, err
}

func (g *guest) Restore(entries []abi.Entry) (err error) {
	defer g.finish(&err)
	for _, entry := range entries {
		if err := g.setup.memory.Restore(Key(entry.Key), slices.Clone(entry.Value)); err != nil {
			return err
		}
	}
	return nil
}
