//! What a result says is wrong or worth knowing. Programs match on the codes, so none is ever renamed.

use schemars::JsonSchema;
use serde::Serialize;

use crate::limits;
use crate::project::log::cut;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Info,
    Warning,
    Error,
}

macro_rules! codes {
    ($($name:ident, $text:literal, $severity:ident;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
        #[schemars(with = "String")]
        pub enum Code { $(#[serde(rename = $text)] $name),* }

        impl Code {
            fn severity(self) -> Severity {
                match self { $(Self::$name => Severity::$severity),* }
            }
        }
    };
}

codes! {
    MalformedLine, "ioc.malformed_line", Warning;
    EmptyKey, "ioc.empty_key", Warning;
    DuplicateKey, "ioc.duplicate_key", Warning;
    MergeConflict, "ioc.merge_conflict", Error;
    McuMissing, "ioc.mcu_missing", Warning;
    Numbering, "ioc.numbering", Warning;
    EncodingGuessed, "ioc.encoding_guessed", Info;
    MoreProblems, "ioc.more_problems", Info;
    ValidationRequired, "ioc.validation_required", Info;
    RoundtripMismatch, "ioc.roundtrip_mismatch", Error;
    RoundtripChanged, "ioc.roundtrip_changed", Warning;

    UnknownDevice, "plan.unknown_device", Warning;
    UnknownSignal, "plan.unknown_signal", Warning;
    UnknownPeripheral, "plan.unknown_peripheral", Warning;
    UnknownMode, "plan.unknown_mode", Warning;
    UnsureName, "plan.unsure_name", Warning;
    IncompletePeripheral, "plan.incomplete_peripheral", Warning;
    PinReassigned, "plan.pin_reassigned", Warning;
    ClocksNotComputed, "plan.clocks_not_computed", Warning;
    ContextAssumed, "plan.context_assumed", Warning;

    CubeMxNotFound, "cubemx.not_found", Warning;
    JavaPreferences, "cubemx.java_preferences_warning", Warning;
    NonfatalStderr, "cubemx.nonfatal_stderr", Warning;
    ProcessFailed, "cubemx.process_failed", Error;
    ScriptResponseMissing, "cubemx.script_response_missing", Error;
    RoundtripMissing, "cubemx.roundtrip_missing", Error;
    FileTooNew, "cubemx.ioc_too_new", Error;
    FileOlder, "cubemx.ioc_older", Warning;
    FirmwareMissing, "cubemx.firmware_missing", Warning;
    FirmwareSubstituted, "cubemx.firmware_substituted", Warning;
    CubeIdeNotFound, "cubeide.not_found", Info;

    CreationFailed, "creation.cubemx_failed", Error;
    CreatedIocMissing, "creation.ioc_missing", Error;
    CreatedIocInvalid, "creation.ioc_invalid", Error;

    GenerationIocInvalid, "generation.ioc_invalid", Error;
    GenerationFailed, "generation.cubemx_failed", Error;
    ArtifactsMissing, "generation.artifacts_missing", Error;
    MetadataMissing, "generation.project_metadata_missing", Error;
    MetadataInvalid, "generation.project_metadata_invalid", Error;
    NameMismatch, "generation.project_name_mismatch", Error;
    LinkInvalid, "generation.linked_resource_invalid", Error;
    LinkUnsafe, "generation.linked_resource_unsafe", Error;
    LinkMissing, "generation.linked_resource_missing", Error;
    RequiredFilesMissing, "generation.required_files_missing", Error;
    GeneratedIocMissing, "generation.ioc_missing", Error;
    IdentityMismatch, "generation.ioc_identity_mismatch", Error;
    ProjectUnreadable, "generation.project_unreadable", Warning;

    PreviewOnly, "regeneration.preview_only", Info;
    RegenerationIocInvalid, "regeneration.ioc_invalid", Error;
    RegenerationFailed, "regeneration.cubemx_failed", Error;
    RegeneratedArtifactsMissing, "regeneration.artifacts_missing", Error;
    CopyMismatch, "regeneration.copy_mismatch", Error;
    ChangedBeforeCopy, "regeneration.source_changed_before_copy", Error;
    ChangedDuringCopy, "regeneration.source_changed_during_copy", Error;
    ChangedAfterValidation, "regeneration.source_changed_after_validation", Error;
    ChangedDuringPreview, "regeneration.source_changed_during_preview", Error;
    UserCodeLost, "regeneration.user_code_lost", Error;
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Diagnostic {
    pub severity: Severity,
    pub code: Code,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
}

impl Code {
    pub fn saying(self, message: impl AsRef<str>) -> Diagnostic {
        let message = cut(message.as_ref(), limits::CUBEMX_MESSAGE_BYTES);
        Diagnostic { severity: self.severity(), code: self, message, line: None }
    }
}

impl Diagnostic {
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

pub(super) fn has_error(diagnostics: &[Diagnostic]) -> bool {
    diagnostics.iter().any(Diagnostic::is_error)
}

/// What the errors say, as one text.
pub(super) fn errors_in(diagnostics: &[Diagnostic]) -> String {
    diagnostics.iter().filter(|one| one.is_error()).map(|one| one.message.as_str()).collect::<Vec<_>>().join("; ")
}
