"""Runs the stages on one scan with one model, and keeps their outputs."""

from collections.abc import Mapping
from functools import cached_property

from .._util.memo import Memo
from ..errors import WrongScanError
from ..imaging.scan import Scan
from ..imaging.volume import Volume
from ..landmarks.estimate import Estimate
from ..model.model import Model
from ..progress import Progress, portion, reported, silent
from .candidates import gather, lay_proposals, refined
from .contests import settled
from .known import finished
from .method import Method
from .outcome import Outcome
from .prepare import Prepared, prepare
from .propose import Proposal, propose_given
from .quality.judge import Judgement, judge, measured
from .quality.refusal import Suitability, check_anatomy, check_values, suitability_of
from .refine import Prediction, heeded_structures, refine


class Stages:
    """A stage runs again only if its inputs are new."""

    def __init__(self, scan: Scan, model: Model) -> None:
        self.scan, self.model = scan, model
        self._once = Memo()

    @cached_property
    def prepared(self) -> Prepared:
        return prepare(self.scan, self.model.plan.preparation)

    def check_values(self) -> None:
        self._once(check_values, (), self.model, self.scan)

    def _propose(
        self, known: Mapping[str, Volume], method: Method, estimate: Estimate
    ) -> dict[str, Proposal]:
        model, image, organs = self.model, self.prepared.image, self.model.anatomy.organs
        given = {o: propose_given(model, o, image, known[o]) for o in organs if o in known}
        if len(given) == len(organs):
            return given
        return lay_proposals(model, image, method, self._once, estimate) | given

    def _refine(
        self, proposal: Proposal, known: Mapping[str, Volume], method: Method
    ) -> Prediction:
        model, image = self.model, self.prepared.image
        if known.keys() & heeded_structures(model, proposal.organ, method):
            return refine(model, image, proposal, method, known)
        return self._once(refine, (proposal, method), model, image, proposal, method, {})

    def _judged(
        self, given: Mapping[str, Volume], method: Method, estimate: Estimate, progress: Progress
    ) -> tuple[dict[str, Proposal], Judgement]:
        model = self.model
        progress(0.15, "Finding the organs")
        # All organs are sought even if few were asked for, since they compete for voxels.
        proposals = self._propose(given, method, estimate)
        candidates = gather(model, self.prepared.image, proposals, method, self._once)

        progress(0.5, "Outlining the organs")
        answers = refined(candidates, lambda one: self._refine(one, given, method))
        counted = reported(answers, len(candidates), portion(progress, 0.5, 0.9), "Outlining")
        predictions = [prediction for organ in counted for prediction in organ]

        certain = {model.anatomy.organ_of(name) for name in given}
        return proposals, judge(model, measured(model, predictions), certain)

    def _automatic(
        self, method: Method, estimate: Estimate, progress: Progress
    ) -> tuple[dict[str, Proposal], Judgement, Suitability]:
        key = method, estimate
        judged = self._once(Stages._judged, key, self, {}, *key, progress)
        image, once = self.prepared.image, self._once
        return *judged, once(suitability_of, key, self.model, image, *judged, method, once)

    def suitability(self) -> float:
        """Return the log odds that the scan suits the model. Its orientation is not searched."""
        self.check_values()
        return self._automatic(Method.FULL, Estimate.PEAK, silent)[2].log_odds

    def refusal(self) -> WrongScanError | None:
        """Return the error with which a plain run would refuse the scan, if it would."""
        try:
            self.check_values()
            self.outcome({}, Method.FULL, Estimate.PEAK, False, silent)
        except WrongScanError as error:
            return error
        return None

    def outcome(
        self,
        given: Mapping[str, Volume],
        method: Method,
        estimate: Estimate,
        force: bool,
        progress: Progress,
    ) -> Outcome:
        """Propose, refine, judge and finish. The user vouches for a scan with given masks."""
        notes: tuple[str, ...] = ()
        if given:
            judgement = self._judged(given, method, estimate, progress)[1]
        else:
            _, judgement, _ = automatic = self._automatic(method, estimate, progress)
            facts = self.model, self.prepared, *automatic, method, force, self._once
            notes = self._once(check_anatomy, (method, estimate, force), *facts)
        present, trust = settled(self.model, judgement.present), judgement.confidence
        outcome = Outcome(method, present, {}, trust, {}, notes, self.prepared.grid)
        return finished(self.model, self.prepared, outcome, given)
