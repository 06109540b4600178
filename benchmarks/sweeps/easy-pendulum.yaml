# Does curiosity cost anything, at the `classic` settings, where it is not needed?
base: [classic, {env: {id: Pendulum-v1}}]
seeds: 5
grid: {curiosity.kind: [icm, none]}
