from django.urls import include, path

from approvals.editor import drafting, reading, reviewing

_of_a_layer = [
    path("history", reading.history, name="policy-history"),
    path("download", reading.download, name="policy-download"),
    path("draft", drafting.rules, name="policy-draft"),
    path("draft/yaml", drafting.as_yaml, name="policy-yaml"),
    path("draft/settings", drafting.settings, name="policy-settings"),
    path("draft/rules/new", drafting.rule, name="policy-rule"),
    path("draft/rules/<slug:key>", drafting.rule, name="policy-rule"),
    path("draft/rules/<slug:key>/remove", drafting.remove_rule, name="policy-rule-remove"),
    path("draft/review", reviewing.review, name="policy-review"),
]
urlpatterns = [
    path("policy", reading.overview, name="policy"),
    path("policy/history", reading.history, name="policy-history"),
    path("policy/versions/<int:number>", reading.version, name="policy-version"),
    path("policy/versions/<int:number>/roll-back", reviewing.roll_back, name="policy-roll-back"),
    path("policy/proposals/<slug:draft_id>", reviewing.proposal, name="policy-proposal"),
    path("policy/layers/<str:layer>", reading.layer_in_force, name="policy-layer"),
    path("policy/layers/<str:layer>/", include(_of_a_layer)),
]
