"""The task instrument: does a context make a model write working code, and at what cost?"""
