"""Planning the load of a version into a Python state. _loading.py has the steps around it.

saved.py       the version's names, as the load matches them
reading.py     its values, decoded
plan.py        what each part of the state gets
rebuilding.py  the keys and type of a container that is rebuilt
loans.py       the memory for a tensor that is rebuilt
place.py       the terms that these share with the kinds of tensor and object
"""
