// Counts the visits of each user.
package main

import (
	"errors"

	"wasmill"
)

// View has the fields of a record that the operator reads.
type View struct {
	Page string `json:"page"`
}

// Visit is what the operator emits.
type Visit struct {
	User   wasmill.Key `json:"user"`
	Page   string      `json:"page"`
	Visits int64       `json:"visits"`
}

// Visits is the operator. The manifest keys it by `user`, so each user has a state of their own.
type Visits struct {
	visits *wasmill.Value[int64]
}

func open(s *wasmill.Setup) (*Visits, error) {
	return &Visits{visits: wasmill.NewValue[int64](s, "visits")}, nil
}

// OnRecord handles one view.
func (v *Visits) OnRecord(cx *wasmill.Context, view View) error {
	if view.Page == "" {
		return errors.New("the view has no page")
	}
	visits, _ := v.visits.Get(cx)
	visits++
	v.visits.Set(cx, visits)
	cx.Emit(Visit{User: cx.Key(), Page: view.Page, Visits: visits})
	return nil
}

func init() { wasmill.Export(wasmill.AsOperator(open)) }

// The host calls the operator, and never main.
func main() {}
