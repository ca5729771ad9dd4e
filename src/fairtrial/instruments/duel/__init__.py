"""The duel: whose thought best predicts a teacher's next action?"""
