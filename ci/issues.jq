# This is part of ci/issues. From triage's failures and the $pages of existing issues, it prints a
# line for each change to make: the kind of change, the signature, the issue's number and the
# request's body.

def marker: "<!-- signature: \(.signature) -->";

# GitHub refuses a title past 256 characters, and a body past 65,536.
def title: .title[:200];
def body: "\(marker)\n\(.markdown)"[:65000];

# Only the first line counts, as the rest holds text from logs. An edit in a browser adds CRs.
def marker_of_issue: (.body // "") | split("\n")[0] // "" | rtrimstr("\r");

(reduce ([$pages[][] | select(.pull_request | not)] | sort_by(-.number))[] as $issue
  ({}; .[$issue | marker_of_issue] = $issue)) as $oldest
| .failures[]
| $oldest[marker] as $issue
| (.known and (.known.expired | not)) as $suppressed
| .signature as $signature
| if $issue == null then
    select(.status != "fixed" and ($suppressed | not))
    | ["opened", {title: title, body: body, labels: [$tag]}]
  elif $issue.state == "closed" then
    # An issue that someone closed as not planned, or as a duplicate, stays closed.
    select(.status != "fixed" and .current and ($suppressed | not)
           and ($issue.state_reason // "completed") == "completed")
    | ["reopened", {body: body, state: "open", state_reason: "reopened"}]
  elif .status == "fixed" then
    ["closed", {body: body, state: "closed", state_reason: "completed"}]
  else
    select((body | sub("\\s+\\z"; "")) != ($issue.body | sub("\\s+\\z"; "")))
    | ["updated", {body: body}]
  end
| "\(.[0]) \($signature) \($issue.number // 0) \(.[1] | tojson)"
