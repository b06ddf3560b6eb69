package main

import (
	"errors"
	"slices"

	"wasmill"
)

type views struct {
	Page []string `json:"page"`
}

type counted struct {
	User   []wasmill.Key `json:"user"`
	Page   []string      `json:"page"`
	Visits []int64       `json:"visits"`
}

// visits is the template's operator, written for a batch.
type visits struct{ visits *wasmill.Value[int64] }

func openVisits(s *wasmill.Setup) (*visits, error) {
	return &visits{wasmill.NewValue[int64](s, "visits")}, nil
}

func (v *visits) OnBatch(batch *wasmill.Batch, views views) error {
	if slices.Contains(views.Page, "") {
		return errors.New("the view has no page")
	}
	counts := v.visits.UpdateEach(batch, func(_ int, count *int64) { *count++ })
	batch.Emit(counted{User: batch.Keys(), Page: views.Page, Visits: counts})
	return nil
}
