import panda  # with generated/ on the import path

robot = panda.load()

report = kg.verify(robot, model, samples=4, seed=0)
assert report.passed, report  # prints as a table; report.max_error is the worst entry
