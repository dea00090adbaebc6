//! Edits a parsed template, so that all of its work is counted and it prints as Go would.
//!
//! The interpreter has no hooks of its own. The names here cannot be written in a template.

use gotmpl::parse::{CommandNode, Expr, ListNode, Node, PipeNode, Pos, SmolStr, TextNode};

/// Follows each call, and passes its result on.
pub const WEIGH: &str = "(weigh)";
/// Ends each action that prints.
pub const SHOW: &str = "(show)";
/// Passes on the format of a `printf`, in which each verb can repeat a large argument.
pub const FORMAT: &str = "(format)";
/// Takes the place of `.a.b` under `missingkey=zero`.
pub const FIELD_OR_ZERO: &str = "(field)";

const MAX_ARGUMENTS: usize = 256;

pub struct Rewriter {
    pub missing_is_zero: bool,
}

impl Rewriter {
    pub fn list(&self, list: &mut ListNode) -> Result<(), String> {
        for node in &mut list.nodes {
            match node {
                Node::Action(action) => {
                    self.pipe(&mut action.pipe)?;
                    if action.pipe.decl.is_empty() {
                        action.pipe.commands.push(call(action.pos, SHOW, []));
                    }
                }
                Node::If(branch) | Node::Range(branch) | Node::With(branch) => {
                    self.pipe(&mut branch.pipe)?;
                    self.list(&mut branch.body)?;
                    (branch.else_body.iter_mut()).try_for_each(|body| self.list(body))?;
                }
                Node::Template(used) => used.pipe.iter_mut().try_for_each(|it| self.pipe(it))?,
                Node::List(list) => self.list(list)?,
                Node::Text(_) | Node::Define(_) | Node::Break(_) | Node::Continue(_) => {}
            }
        }
        // Each write is counted, so a block that prints nothing costs as much as its length.
        let pos = list.pos;
        let tick = || {
            let text = "".into();
            Node::Text(TextNode { pos, text })
        };
        let nodes = std::mem::take(&mut list.nodes).into_iter();
        list.nodes = (nodes.flat_map(|node| [tick(), node]).chain([tick()])).collect();
        Ok(())
    }

    fn pipe(&self, pipe: &mut PipeNode) -> Result<(), String> {
        let is_for_effect = pipe.decl.iter().any(|name| name == "$_");
        for mut command in std::mem::take(&mut pipe.commands) {
            let pos = command.pos;
            if command.args.len() > MAX_ARGUMENTS {
                return Err(format!("a call has more than {MAX_ARGUMENTS} arguments"));
            }
            (command.args.iter_mut()).try_for_each(|it| self.expression(it))?;
            let function = match command.args.first() {
                Some(Expr::Identifier(_, name)) => Some(name.clone()),
                _ => None,
            };
            match (function.as_deref(), command.args.get_mut(1)) {
                (Some("printf"), Some(format)) => *format = nested(pos, FORMAT, [format.clone()]),
                (Some(name), _) if is_for_effect && name.to_lowercase().contains("merge") => {
                    return Err(format!(
                        "{name} does not change its first argument here; use its result"
                    ));
                }
                _ => {}
            }
            pipe.commands.push(command);
            pipe.commands.extend(function.map(|_| call(pos, WEIGH, [])));
        }
        Ok(())
    }

    fn expression(&self, expression: &mut Expr) -> Result<(), String> {
        let pos = expression.pos();
        let (base, fields) = match expression {
            Expr::Pipe(_, pipe) => return self.pipe(pipe),
            Expr::Field(_, fields) => (Expr::Dot(pos), fields),
            Expr::Variable(_, name, fields) => (Expr::Variable(pos, name.clone(), vec![]), fields),
            Expr::Chain(_, inner, fields) => {
                self.expression(inner)?;
                ((**inner).clone(), fields)
            }
            _ => return Ok(()),
        };
        if self.missing_is_zero && !fields.is_empty() {
            let names = (fields.iter()).map(|name| Expr::String(pos, name.as_str().into()));
            *expression = nested(pos, FIELD_OR_ZERO, [base].into_iter().chain(names));
        }
        Ok(())
    }
}

fn call(pos: Pos, function: &str, arguments: impl IntoIterator<Item = Expr>) -> CommandNode {
    let function = Expr::Identifier(pos, SmolStr::new(function));
    let args = [function].into_iter().chain(arguments).collect();
    CommandNode { pos, args }
}

fn nested(pos: Pos, function: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let pipe = PipeNode {
        pos,
        decl: Vec::new(),
        commands: vec![call(pos, function, arguments)],
        is_assign: false,
    };
    Expr::Pipe(pos, pipe)
}
