package main

import (
	"fmt"

	"wasmill"
)

func init() {
	wasmill.ExportScalar2("label(s, n)", label)
	wasmill.ExportScalar("half(x)", half)
	wasmill.ExportScalar("flip(b)", flip)
	wasmill.ExportScalar("wrap(v)", wrap)
	wasmill.ExportTable2("repeat(s, n)", repeat)
	wasmill.ExportAggregate("spread(n)", (*spread).Add)
}

// refuse fails for a multiple of 13.
func refuse(n int64) error {
	if n%13 == 0 {
		return fmt.Errorf("refused %d", n)
	}
	return nil
}

func label(s string, n int64) (string, error) {
	if n == 77 {
		panic(fmt.Sprint("refused ", n))
	}
	return fmt.Sprintf("%s:%d", s, 2*n), refuse(n)
}

func half(x *float64) (float64, error) {
	if x == nil {
		return -1.5, nil
	}
	return *x / 2, nil
}

func flip(b bool) (*bool, error) {
	if b {
		return nil, nil
	}
	return new(true), nil
}

func wrap(v wasmill.Raw) ([]wasmill.Raw, error) { return []wasmill.Raw{v}, nil }

type part struct {
	S string `json:"s"`
	I int64  `json:"i"`
}

func repeat(s string, n int64) (parts []part, err error) {
	for i := range n {
		if parts = append(parts, part{s, i}); n == 13 {
			return parts, refuse(n)
		}
	}
	return parts, nil
}

type spread struct {
	HasRows bool  `json:"has_rows"`
	Low     int64 `json:"low"`
	High    int64 `json:"high"`
}

func (s *spread) Add(n int64) error {
	if err := refuse(n); err != nil {
		return err
	}
	return s.Merge(spread{true, n, n})
}

func (s *spread) Merge(later spread) error {
	if !s.HasRows {
		*s = later
	} else if later.HasRows {
		s.Low, s.High = min(s.Low, later.Low), max(s.High, later.High)
	}
	return nil
}

func (s *spread) Result() (*int64, error) {
	if !s.HasRows {
		return nil, nil
	}
	return new(s.High - s.Low), nil
}
