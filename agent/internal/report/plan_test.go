package report

import (
	"testing"

	"refit/agent/internal/adoption"
	"refit/agent/internal/plan"
)

func TestAPlanThatAdoptsWaitsForAReviewAsLongAsADeploy(t *testing.T) {
	if with, without := reviewTimeout(plan.Policy{Adopt: true}), reviewTimeout(plan.Policy{}); with != adoption.ReviewTimeout || without != adviceTimeout {
		t.Errorf("it waits %s with --adopt and %s without", with, without)
	}
}
