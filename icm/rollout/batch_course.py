"""A batched simulator, lent out whole. No copy can be reset by itself, so all of them play, and nothing is replayed."""

import numpy as np

from icm.envs.spaces.batches import as_array
from icm.envs.spaces.observations import Packed
from icm.envs.stepping.routes import Recording, stacked_masks
from icm.rollout.course import Course, Decide, Outcome


class BatchCourse(Course):
    """`decide` takes and gives a row for each copy."""

    @property
    def copies(self) -> int:
        return self._envs.settings.num_envs

    def play(self, decide: Decide, most_steps: int, seed: int | None = None) -> list[Outcome]:
        """Each copy's first episode. Those that finish early play on, and their steps are counted and kept too."""
        envs, copies = self._envs, range(self.copies)
        starts = envs.call("start", seed)
        obs = {name: np.array([own[name] for own, _ in starts]) for name in starts[0][0]}
        masks = [note.allowed for _, note in starts]
        recordings: list[Recording | None] = [Recording(None, 0, own, note.allowed) for own, note in starts]
        outcomes: dict[int, Outcome] = {}
        earned, length = np.zeros(self.copies), 0
        most_steps = min(most_steps, self.steps_left // self.copies)
        while len(outcomes) < self.copies and length < most_steps:
            actions = decide(obs, stacked_masks(masks))
            stepped, rewards, notes = envs.step(actions)
            obs = {name: as_array(part).copy() for name, part in stepped.items()}
            earned, length = earned + rewards, length + 1
            masks, endings = [None] * self.copies, {note.env: note.ending for note in notes if note.ending}
            for note in notes:
                masks[note.env] = note.allowed
            for copy in copies:
                own: Packed = {name: part[copy] for name, part in obs.items()}
                recording, ending = recordings[copy], endings.get(copy)
                if recording and ending:
                    recording.add(actions[copy], rewards[copy], ending.final_obs, None)
                    self._counted(recording.trace(ending))
                    outcomes.setdefault(copy, Outcome(ending.episode_return, ending.length, ending))
                    recordings[copy] = None if envs.spends_steps_on_resets else Recording(None, 0, own, masks[copy])
                elif recording:
                    recording.add(actions[copy], rewards[copy], own, masks[copy])
                else:  # it spent this step on its reset
                    recordings[copy] = Recording(None, 0, own, masks[copy])
        for recording in filter(None, recordings):
            self._counted(recording.trace(None))
        return [outcomes.get(copy) or Outcome(float(earned[copy]), length, None) for copy in copies]
