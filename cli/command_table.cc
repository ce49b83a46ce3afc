#include "cli/command.h"

namespace backtrail {

// Each is defined in the file of its name in cli/commands, or in the folder of its subject.
// Each is defined in the file of its name, in cli/commands or in the folder of its subject.
Command audit_command();
Command approve_command();
Command blame_command();
Command certify_command();
Command checkout_command();
Command checkpoint_command();
Command compare_command();
Command complete_command();
Command demo_command();
Command deny_command();
Command diff_command();
Command doctor_command();
Command du_command();
Command events_command();
Command exec_command();
Command export_command();
Command gc_command();
Command hook_command();
Command impact_command();
Command import_command();
Command init_command();
Command invite_command();
Command join_command();
Command label_command();
Command log_command();
Command manual_command();
Command mcp_command();
Command minimize_command();
Command path_command();
Command policy_command();
Command query_command();
Command record_command();
Command replay_command();
Command rm_command();
Command rollback_command();
Command review_command();
Command report_command();
Command runs_command();
Command scan_command();
Command score_command();
Command search_command();
Command serve_command();
Command show_command();
Command start_command();
Command stop_command();
Command supervise_command();
Command task_command();
Command verify_command();
Command why_command();

std::vector<Command> all_commands() {
  return {
      // Record
      init_command(),
      start_command(),
      exec_command(),
      stop_command(),
      record_command(),
      hook_command(),
      mcp_command(),
      import_command(),

      // Look
      runs_command(),
      log_command(),
      show_command(),
      search_command(),
      events_command(),
      diff_command(),
      checkout_command(),

      // Trace
      why_command(),
      impact_command(),
      path_command(),
      blame_command(),
      scan_command(),
      query_command(),

      // Replay
      replay_command(),
      minimize_command(),

      // Monitors
      label_command(),
      score_command(),
      compare_command(),
      review_command(),
      report_command(),

      // Enforce
      policy_command(),
      approve_command(),
      deny_command(),

      // Trust and operate
      verify_command(),
      checkpoint_command(),
      rm_command(),
      gc_command(),
      du_command(),
      rollback_command(),
      certify_command(),
      demo_command(),
      doctor_command(),
      audit_command(),
      export_command(),

      // Several hosts
      serve_command(),
      invite_command(),
      join_command(),

      // For backtrail's own use
      supervise_command(),
      task_command(),
      manual_command(),
      complete_command(),
  };
}

}  // namespace backtrail
