# The ICM's bonus, with no episodic part, returning, imitation or replay critic. It names no task.
curiosity: {episodic: none}
exploration: {returning: false, backward_starts: false, imitation: false, hindsight: false}
replay: {ratio: 0}
